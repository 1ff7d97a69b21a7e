"""What searches share: the grid of options, the race and the accuracy gate."""
