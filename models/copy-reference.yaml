description: Copy detection against the usual distance to each template frame (Alam et al., table 2).
features:
  mfcc: {kind: mfcc, coefficients: 40, normalise: true}
detectors:
  copy-reference: {kind: copy-detection, input: mfcc, statistics: reference, standardise: true}
fusion: {kind: sum}
