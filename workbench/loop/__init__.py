"""What happens next, and the runner that makes it happen."""
