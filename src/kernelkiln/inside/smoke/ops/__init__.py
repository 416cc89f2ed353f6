"""Each fused op beside the same sum in plain torch."""
