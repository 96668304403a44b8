"""What is made from the draws, whichever engine gave them."""
