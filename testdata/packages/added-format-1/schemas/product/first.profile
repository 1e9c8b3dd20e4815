rank-profile first inherits default {
    # Written by tf2rank, which replaces this file. Manifest: files/tf2rank/first-2a57d861c0/tf2rank.json

    inputs {
        query(user) tensor<float>(d0[8])
    }

    constants {
        first_interaction_kernel_part1 tensor<float>(d0[8],d1[32]): file:files/tf2rank/first-2a57d861c0/first_interaction_kernel_part1.json
        first_interaction_bias tensor<float>(d1[32]): file:files/tf2rank/first-2a57d861c0/first_interaction_bias.json
        first_summary_kernel tensor<float>(d1[32],d2[16]): file:files/tf2rank/first-2a57d861c0/first_summary_kernel.json
        first_ranker_summary_biasadd tensor<float>(d2[16]): file:files/tf2rank/first-2a57d861c0/first_ranker_summary_biasadd.json
        first_relevance_kernel tensor<float>(d2[16]): file:files/tf2rank/first-2a57d861c0/first_relevance_kernel.json
    }

    function first_ranker_interaction_step1() {
        expression: reduce(query(user) * constant(first_interaction_kernel_part1), sum, d0) + constant(first_interaction_bias)
    }

    function first_ranker_interaction() {
        expression: relu(attribute(precomputed) + first_ranker_interaction_step1)
    }

    function first_ranker_summary() {
        expression: relu(reduce(first_ranker_interaction * constant(first_summary_kernel), sum, d1) + constant(first_ranker_summary_biasadd))
    }

    function first_score() {
        expression: reduce(first_ranker_summary * constant(first_relevance_kernel), sum, d2) + -0.12336449325084686
    }

    second-phase {
        expression: first_score
        rerank-count: 10
    }
}
