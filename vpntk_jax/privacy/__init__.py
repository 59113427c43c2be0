"""All clipping, privacy noise and accounting. docs/privacy.md has the proof."""
