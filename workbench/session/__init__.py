"""What happened: steps, their tree, its file, and the requests and answers that follow from them."""
