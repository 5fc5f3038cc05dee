"""The sliders and other settings that shape a reply."""
