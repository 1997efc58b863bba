"""What makes a sentence a risk. The patterns read text that `folding.py` has folded."""
