# NVRTC as pip installs it, in both of its layouts.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - nvidia-cuda-nvrtc==13.0.88
      - nvidia-cuda-nvrtc-cu12==12.9.86
