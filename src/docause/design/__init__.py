"""Choosing experiments, running them in a lab, and keeping a study."""
