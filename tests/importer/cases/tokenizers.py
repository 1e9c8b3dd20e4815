"""TensorFlow Text's tokenizers, as rankers use them. tests/encoding/steps holds the steps to awkward text."""

import numpy as np
import tensorflow as tf
import tensorflow_text as text

from tests.importer.harness import case

TITLES = ["Running SHOES, für Läufer!", "", "shoe  run\trunner", "中文 shoes.", "unknowable"]
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "run", "##ning", "##ner", "shoe", "##s", ",", "fur", "lauf", "##er", "中"]
VECTORS = np.random.default_rng(0).normal(size=(len(PIECES) + 1, 3)).astype(np.float32)


def table():
    ids = tf.range(len(PIECES), dtype=tf.int64)
    return tf.lookup.StaticVocabularyTable(tf.lookup.KeyValueTensorInitializer(PIECES, ids), 1)


def pooled(ids):
    return tf.reduce_sum(tf.gather(VECTORS, ids), 1)


@case(title=TITLES)
def bert(title):
    return pooled(text.BertTokenizer(table(), lower_case=True).tokenize(title).merge_dims(-2, -1))


@case(title=TITLES)
def cased_bert_cut_and_padded(title):
    ids = text.BertTokenizer(table(), normalization_form="NFC").tokenize(title).merge_dims(1, 2)
    return tf.reshape(tf.gather(VECTORS, ids[:, :4].to_tensor(shape=[None, 4])), [-1, 12])


@case(title=TITLES)
def fast_bert(title):
    return pooled(text.FastBertTokenizer(PIECES, lower_case_nfd_strip_accents=True).tokenize(title))


@case(title=TITLES)
def words_then_pieces(title):
    words = text.WhitespaceTokenizer().tokenize(text.case_fold_utf8(title))
    return pooled(text.WordpieceTokenizer(table()).tokenize(words).merge_dims(1, 2))


@case(title=TITLES)
def words_then_fast_pieces(title):
    tokenizer = text.FastWordpieceTokenizer(PIECES, no_pretokenization=True)
    return pooled(tokenizer.tokenize(tf.strings.split(title)).merge_dims(1, 2))


@case(title=TITLES, refused="offsets")
def offsets(title):
    return tf.reduce_sum(text.WhitespaceTokenizer().tokenize_with_offsets(title)[1], 1)


@case(query=TITLES[::-1], title=TITLES)
def packed_for_a_cross_encoder(query, title):
    tokenizer = text.FastBertTokenizer(PIECES, lower_case_nfd_strip_accents=True)
    parts = [tokenizer.tokenize(query)[:, :3], tokenizer.tokenize(title)[:, :4]]
    ids, segments = text.combine_segments(parts, start_of_sequence_id=2, end_of_segment_id=3)
    return [*text.pad_model_inputs(ids, 10), text.pad_model_inputs(segments, 10)[0]]
