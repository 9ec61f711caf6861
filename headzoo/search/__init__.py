"""Many runs that differ in their options."""
