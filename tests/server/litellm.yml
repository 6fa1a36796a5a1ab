# A client that tests/server/test_clients.py runs.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - litellm==1.108.22
