name: apm-sample-package
version: 1.0.0
