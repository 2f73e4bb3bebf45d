description: A beta-VAE with skip connections (Alam et al., section 4.1).
features:
  logmel: {kind: logmel}
detectors:
  vae: {kind: vae, input: logmel}
pool: {vae: type}
fusion: {kind: sum, folds: 2}
