version: 1
observers:
  - name: "example-observer"
    keys:
      - {fingerprint: "SHA256:XO4N5vVRO8ORuYDuKWASHsl/ppZk1tbHN/QA4hetEzw", from: "2026-12-25T18:09:13+00:00"}
    # Keep only the operators that you know to have no hold on this observer.
    independent_of: ["example-vendor"]
