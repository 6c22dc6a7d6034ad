"""What is measured. Each suite has `measure`, and `tables` to lay out what that returned."""
