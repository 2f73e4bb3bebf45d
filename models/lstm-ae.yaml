description: An LSTM autoencoder (Alam et al., section 4.2).
features:
  logmel: {kind: logmel}
detectors:
  lstm-ae: {kind: lstm-ae, input: logmel}
pool: {lstm-ae: type}
fusion: {kind: sum, folds: 2}
