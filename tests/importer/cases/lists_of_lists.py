"""Lists of lists that a model makes: the pieces of each word, and the entries of a ragged table."""

import tensorflow as tf

from tests.importer.harness import case
from tests.importer.inputs import floats, ragged, rows, weights

TITLES = [["a b", "", "cc d e"], [], ["fgh"], ["", ""], ["b b a", "i"]]
TEXTS = ["ab cde", "", "f", "gh,i j,,k", " ab  ab"]
GAINS = [[0.5, 2.0, 1.0], [], [1.5], [1.0, -1.0], [2.0, 0.5]]
TABLE = weights(7, 3)


def embedded(strings):
    return tf.gather(TABLE, tf.strings.to_hash_bucket_fast(strings, 7))


def pooled_twice(vectors):
    return tf.reduce_sum(tf.tanh(tf.reduce_sum(vectors, 2)), 1)


@case(titles=ragged(TITLES, "string"))
def words_of_each_title(titles):
    words = embedded(tf.strings.split(titles))
    best = tf.maximum(tf.reduce_max(words, 2), -5.0)
    return [pooled_twice(words), tf.reduce_sum(best, 1), tf.reduce_sum(words, [1, 2])]


@case(text=rows(TEXTS))
def letters_of_each_word_of_each_clause(text):
    letters = embedded(tf.strings.bytes_split(tf.strings.split(tf.strings.split(text, ","))))
    return pooled_twice(tf.exp(tf.reduce_sum(letters, 3)))


@case(titles=ragged(TITLES, "string"))
def slices_of_either_level(titles):
    words = embedded(tf.strings.split(titles))
    newest_first = tf.reverse(words, [1]).to_tensor(shape=[None, 2, 2, 3])
    return [pooled_twice(words[:, -2:]), pooled_twice(words[:, :, -1:]), newest_first]


@case(titles=ragged(TITLES, "string"), gains=ragged(GAINS, "float32"), user=floats(None, 3))
def attention_over_titles(titles, gains, user):
    means = tf.reduce_sum(embedded(tf.strings.split(titles)), 2)
    return tf.reduce_sum(tf.exp(tf.reduce_sum(means * user[:, None], 2)) * gains, 1)


@case(titles=ragged(TITLES, "string"))
def padded_on_both_levels(titles):
    ids = (tf.strings.to_hash_bucket_fast(tf.strings.split(titles), 6) + 1).to_tensor()
    mask = tf.cast(ids > 0, tf.float32)[..., None]
    return tf.reduce_sum(
        tf.math.divide_no_nan(tf.reduce_sum(tf.gather(TABLE, ids) * mask, 2), tf.reduce_sum(mask, 2)), 1
    )


@case(titles=ragged(TITLES, "string"), gains=ragged(GAINS, "float32"))
def titles_that_pass_a_test(titles, gains):
    return pooled_twice(embedded(tf.ragged.boolean_mask(tf.strings.split(titles), gains > 0.75)))


@case(clicks=ragged([[1, 2, 2], [], [0], [3, 1], [2]], "int64"))
def genres_of_each_click(clicks):
    genres = tf.ragged.constant([[1, 2], [3], [], [4, 5, 6]], tf.int64)
    return pooled_twice(tf.gather(TABLE, tf.gather(genres, clicks)))


@case(titles=rows([["a b c", "d"], ["", "e f"], ["g", "g g"]]))
def words_of_each_document_in_a_list(titles):
    return tf.reduce_sum(embedded(tf.strings.split(titles).to_tensor(shape=[None, 2, 2])), [2, 3])


@case(titles=ragged(TITLES, "string"))
def words_and_letters_of_each_title_joined(titles):
    return pooled_twice(embedded(tf.concat([tf.strings.split(titles), tf.strings.bytes_split(titles)], 2)))
