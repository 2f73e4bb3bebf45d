description: Five views of one machine, learned from its normal sound alone.
baseline_mb: 6
features:
  spectrum: {kind: steady}
  flux: {kind: flux}
  peaks: {kind: peaks}
  surge: {kind: pooled, of: {kind: bands}, statistic: quantile, quantile: 0.85}
  modulation:
    {kind: modulation, bands: 32, high_hz: 5600, frame_s: 0.008, hop_s: 0.004, fft_size: 128, high_rate_hz: 96}
detectors:
  # The steady sound, six bands at a time: unbalance, whine, hum.
  spectrum:
    kind: neighbours
    input: spectrum
    group: 6
    shrinkage: 0.05
    tolerance_db: 0.1
    top_tolerances_db: [0.2, 0.5, 1, 2, 3.5]
    least_spread: 0.17
    # In a noisy plant this view is the least moved by the surroundings.
    head_start: 1
  # Fast swings of loudness: knocks, scraping, valves.
  modulation:
    {kind: modulation-neighbours, input: modulation, neighbours: 4, shrinkage: 0.3, least_spread: 0.12}
  # Whether each band holds a tone, a hiss or a rattle.
  texture: {kind: neighbours, input: flux, tolerance_db: 0.05, least_spread: 0.08}
  # The louder moments: a fault that is heard for only part of the window.
  surge: {kind: neighbours, input: surge, top_tolerances_db: [0.2, 0.5, 1, 2, 3.5], least_spread: 0.12}
  # Single events that are new or missing, and when.
  copy:
    kind: copy-two-way
    input: peaks
    tolerance_db: 0.5
    top_tolerances_db: [1, 2, 3.5]
    least_spread: 0.05
fusion: {kind: max, folds: 8, deviations: 3.25}
