rank-profile model {
    # Written by tf2rank, which replaces this file. Manifest: tf2rank.json
    # Source model: fingerprint e4d7ff27418504cc
    # Option: --tags serve
    # Option: --signature serving_default
    # Option: --query history
    # Option: --label-fields

    inputs {
        query(history) tensor<float>(key{})
    }

    constants {
        model_max tensor<float>(d1[3],key{}): file:constants/model_max.json
        model_sum tensor<float>(d1[3],key{}): file:constants/model_sum.json
        model_sum_1 tensor<float>(key{}): file:constants/model_sum_1.json
        model_gather tensor<float>(key{}): file:constants/model_gather.json
    }

    function model_query_sum_1_step1() {
        expression: reduce(query(history), sum, key)
    }

    function model_query_sum_1() {
        expression: model_query_sum_1_step1 - reduce(query(history) * constant(model_sum_1), sum, key)
    }

    function model_query_truediv() {
        expression: reduce(query(history) * constant(model_sum), sum, key) / if(model_query_sum_1 < 1.0, 1.0, model_query_sum_1)
    }

    function model_score() {
        expression: reduce(join(reduce(join(attribute(tags), constant(model_max), f(a,b)(b)), max, key), reduce(attribute(tags) * constant(model_max), sum, key), f(a,b)(if(isNan(b) && (a < 1e+30), b, a))) * model_query_truediv, sum, d1)
    }

    # 0 where TensorFlow would raise an error; no phase computes it
    function model_check() {
        expression: reduce(query(history) * constant(model_gather), sum, key) == model_query_sum_1_step1
    }

    # 0 where TensorFlow would raise an error; no phase computes it
    function model_check_2() {
        expression: reduce(attribute(tags) * constant(model_gather), sum, key) == reduce(attribute(tags), sum, key)
    }

    first-phase {
        expression: model_score
    }
}
