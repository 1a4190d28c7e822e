- id: nntypes-check
  name: nntypes check
  description: Validate NNAPI models for the version that each claims, or for the --target in args.
  entry: nntypes check --only-models
  language: python
  files: \.(nnapi\.json|tflite|onnx|ptl)$
