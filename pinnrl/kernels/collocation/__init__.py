"""The general solver: collocation at Gauss points in a box of any dimension, and implicit steps in time."""
