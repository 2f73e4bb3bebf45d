description: A Gaussian mixture of Fisher vectors of LFCC (Alam et al., sections 3.2 and 4.3).
features:
  lfcc: {kind: lfcc, coefficients: 30, deltas: 2}
transforms:
  fisher: {kind: fisher, input: lfcc}
detectors:
  fisher-gmm: {kind: gmm, input: fisher}
pool: {fisher: type, fisher-gmm: type}
fusion: {kind: sum}
