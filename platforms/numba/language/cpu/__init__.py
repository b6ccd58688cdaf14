"""All that is particular to x86 or Arm: which CPU is the target, and the instructions that only some have."""
