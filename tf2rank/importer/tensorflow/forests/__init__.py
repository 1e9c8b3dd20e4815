"""The forests of TensorFlow Decision Forests and YDF, which lie in a model's assets.

files → engines → conditions → trees → predictions
"""
