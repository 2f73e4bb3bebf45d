description: The sum of four systems' standardised scores (Alam et al., section 5).
include: [modulation, fisher-gmm, ivector-ocsvm, copy-reference]
baseline_mb: 192
fusion: {kind: sum}
