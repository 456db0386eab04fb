"""Every public function against a copy, on inputs that nothing was tuned to."""
