description: The modulation spectrum after noise reduction, against clusters of normal windows (Alam et al., sub1).
features:
  modulation: {kind: modulation, enhance: true}
detectors:
  modulation: {kind: clusters, input: modulation}
fusion: {kind: sum}
