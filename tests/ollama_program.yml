# Ollama's own program, whose converter the tests run.
channels:
  - conda-forge
dependencies:
  - ollama=0.24.0=cpu*
