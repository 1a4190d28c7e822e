- id: nntypes-check
  name: nntypes check
  description: Validate NNAPI models for the version that each claims.
  entry: nntypes check
  language: python
  files: \.(nnapi\.json|tflite|ptl)$
