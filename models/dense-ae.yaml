description: The dense autoencoder that is the DCASE 2020 baseline.
features:
  logmel: {kind: logmel}
detectors:
  dense-ae: {kind: dense-ae, input: logmel}
pool: {dense-ae: type}
fusion: {kind: sum, folds: 2}
