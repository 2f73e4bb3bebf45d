description: A Gaussian mixture of frames of product-spectrum cepstra.
features:
  pscc: {kind: pscc}
detectors:
  pscc-gmm: {kind: frame-gmm, input: pscc}
fusion: {kind: sum}
