# What the Python tests and bench/ run in: the oracles that Hone is checked against.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu=2
  - torchvision
  - transformers=5
  - pillow
  - scikit-learn
  - safetensors
  - tokenizers
  - sentencepiece
  - protobuf
  - jinja2
  - numpy
  - pytest
  - openai
  - anthropic
  - httpx
  - jsonschema
  - matplotlib-base
  - psutil
  - prometheus_client
  - pip
  - pip:
      - gguf==0.19.0 # conda-forge's lacks the newer architectures
      - peft==0.22.0 # conda-forge's are too old for Transformers 5
      - sentence-transformers==6.3.0
