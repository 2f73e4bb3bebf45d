description: Learns one machine from its normal sound alone.
features:
  spectrum: {kind: pooled, of: {kind: logmel, high_hz: 6500}, statistic: mean}
detectors:
  spectrum: {kind: gaussian, input: spectrum}
