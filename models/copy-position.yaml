description: Copy detection against the usual distance at each position in the window (Alam et al., table 1).
features:
  mfcc: {kind: mfcc, coefficients: 40, normalise: true}
detectors:
  copy-position: {kind: copy-detection, input: mfcc, statistics: position, scoring: count}
fusion: {kind: sum}
