description: A beta-VAE that is told which machine it hears (Alam et al., section 4.1).
features:
  logmel: {kind: logmel}
detectors:
  cvae: {kind: cvae, input: logmel}
pool: {cvae: all}
fusion: {kind: sum, folds: 2}
