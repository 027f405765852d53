load_from:
  - python_module: hts_pipeline.definitions
