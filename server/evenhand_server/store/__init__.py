"""Everything that touches Redis. The keys are listed at the top of jobs.lua."""
