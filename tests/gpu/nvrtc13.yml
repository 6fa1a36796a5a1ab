# The newer compiler, which a user's own toolkit may bring.
channels:
  - conda-forge
dependencies:
  - cuda-nvrtc=13.4
