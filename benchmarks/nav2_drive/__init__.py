"""Nav2 drives a simulated robot by the node's map."""
