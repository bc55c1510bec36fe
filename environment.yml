# conda env create -f environment.yml, from the root of a clone.
name: bayesval
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - . # pyproject.toml is the one list of dependencies
