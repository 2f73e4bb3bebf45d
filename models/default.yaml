description: Four views of one machine, learned from its normal sound alone.
baseline_mb: 6
features:
  spectrum: {kind: pooled, of: {kind: bands}, statistic: mean}
  flux: {kind: flux}
  peaks: {kind: peaks}
  modulation:
    {kind: modulation, bands: 32, high_hz: 6000, frame_s: 0.008, hop_s: 0.004, fft_size: 128, high_rate_hz: 96}
detectors:
  # The steady sound, a few bands at a time: unbalance, whine, hum.
  spectrum: {kind: neighbours, input: spectrum, group: 6, shrinkage: 0.05, tolerance_db: 0.1}
  # Fast swings of loudness: knocks, scraping, valves.
  modulation: {kind: modulation-neighbours, input: modulation, neighbours: 4, shrinkage: 0.3, weight: 0.65}
  # Whether each band holds a tone, a hiss or a rattle.
  texture: {kind: neighbours, input: flux, tolerance_db: 0.05, weight: 0.8}
  # Single events that are new or missing, and when.
  copy: {kind: copy-two-way, input: peaks, weight: 0.75}
fusion:
  kind: max
  folds: 8
  deviations: 2.45
  least_spreads: {spectrum: 0.18, modulation: 0.15, texture: 0.1, copy: 0.08}
  # Searching 21 groups of bands finds something odd in any window until the examples fill them.
  half_trust_windows: {spectrum: 8}
