"""Each unit's effect: conditional effects, and whether and for whom an effect differs."""
