rank-profile model inherits default {
    # Written by tf2rank, which replaces this file. Manifest: tf2rank.json
    # Source model: fingerprint 675c940ba3b3e562
    # Option: --tags serve
    # Option: --signature serving_default
    # Option: --query user
    # Option: --log-features
    # Option: --phase global
    # Option: --first-phase bm25(title)

    inputs {
        query(user) tensor<float>(d0[8])
    }

    constants {
        model_interaction_kernel_part1 tensor<float>(d0[12],d1[32]): file:constants/model_interaction_kernel_part1.json
        model_interaction_kernel_part2 tensor<float>(d0[8],d1[32]): file:constants/model_interaction_kernel_part2.json
        model_interaction_bias tensor<float>(d1[32]): file:constants/model_interaction_bias.json
        model_summary_kernel tensor<float>(d1[32],d2[16]): file:constants/model_summary_kernel.json
        model_ranker_summary_biasadd tensor<float>(d2[16]): file:constants/model_ranker_summary_biasadd.json
        model_relevance_kernel tensor<float>(d2[16]): file:constants/model_relevance_kernel.json
    }

    function model_ranker_interaction_step1() {
        expression: reduce(query(user) * constant(model_interaction_kernel_part2), sum, d0) + constant(model_interaction_bias)
    }

    function model_ranker_interaction() {
        expression: relu(reduce(attribute(item) * constant(model_interaction_kernel_part1), sum, d0) + model_ranker_interaction_step1)
    }

    function model_ranker_summary() {
        expression: relu(reduce(model_ranker_interaction * constant(model_summary_kernel), sum, d1) + constant(model_ranker_summary_biasadd))
    }

    function model_score() {
        expression: reduce(model_ranker_summary * constant(model_relevance_kernel), sum, d2) + -0.12336449325084686
    }

    first-phase {
        expression: bm25(title)
    }

    # a NaN would sort first here
    global-phase {
        expression: if(isNan(model_score), -1e+38, model_score)
        rerank-count: 100
    }

    match-features {
        attribute(item)
        query(user)
        model_score
    }
}
