description: A one-class SVM on i-vectors of PLP (Tanveer, chapter 4).
features:
  plp: {kind: plp, deltas: 2}
transforms:
  ivector: {kind: ivector, input: plp}
detectors:
  ivector-ocsvm: {kind: ocsvm, input: ivector}
pool: {ivector: type}
fusion: {kind: sum}
