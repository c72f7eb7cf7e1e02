"""What users declare.

A *scenario* sets one task for the agent. A *policy* holds *allowances*, prohibitions and waivers;
a scenario's own and its policies' together are its `Rules`. A *plan* fixes image, scenarios and
thresholds before the first trial.
"""
