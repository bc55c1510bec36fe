"""The method of Yang et al. (2026): segmentation, the GP and the consistency formulas."""
