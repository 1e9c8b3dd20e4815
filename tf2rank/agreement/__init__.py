"""The agreement test: TensorFlow and a package on the same rows.

    subject → row_source → layout → calls → tensorflow_engine/ or recorded ┐
                                          → engines, vespa_engine/         ┴→ comparison → diagnosis → report

Rows are the user's, or sampling/ draws them to reach what coverage/ finds. hits/ checks served scores instead.
`verification.verify` is the way in.
"""
