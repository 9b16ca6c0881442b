# Four papers at full size, on their own data from GEO and Kaggle:
#   foldwise run --configfile config/papers.yaml
# results/reproduction.html then sets each claimed figure beside ours. docs/papers/ explains every choice.
# The ledger finds a figure by the names of its variant and model, so keep those.
seed: 1

studies:
  copd:
    paper: copd
    data: {geo: GSE20257}
    label: title
    classes:
      non-smoker: "^small airways, non-smoker "
      smoker: "^small airways, smoker "
      COPD: "^small airways, COPD "
    note: The COPD patients are about ten years older than the rest, so a model may be reading age.
    contrasts: [[COPD, non-smoker]]
    features: {contrast: [COPD, non-smoker], expressed: 0.378, p_value: 0.0001} # 0.378 is 20,663 of 54,675
    grids: caret
    metric: accuracy
    decision: likeliest
    evaluation: {holdout: 0.2, inner_folds: 10, inner_repeats: 10}
    protocols: [leak_free, published]
    published: {features: before_split, resampling: before_tuning}
    shards: 2 # the forest takes longer than all other models together
    variants:
      models: # Tables 2 and 3
        models: [svm, naive_bayes, random_forest, gbm, elastic_net, logistic]
        resampling: [none, {method: smote_dmwr, over: 200, under: 300}]
      resamplings: # Table 4
        models: [logistic]
        resampling: [none, {method: smote_dmwr, over: 200, under: 300}, smote_family, up, down]

  chain:
    paper: chain
    data: &genomes {kaggle: aryarishabh/of-genomes-and-genetics-hackerearth-ml-challenge, file: train.csv}
    id: Patient Id
    label: [Genetic Disorder, Disorder Subclass]
    note: &synthetic >-
      This table is almost surely synthetic: sex splits evenly three ways, and only the five symptoms and four
      inheritance flags carry signal. No score on it says anything about real patients.
    # Section 3.3. Yes/No columns need no entry, and Test 4, which the paper keeps, is constant.
    drop:
      - Patient First Name
      - Family Name
      - Father's name
      - Institute Name
      - Location of Institute
      - Place of birth
      - Parental consent
      - Test 1
      - Test 2
      - Test 3
      - Test 5
      - Autopsy shows birth defect (if applicable)
    encode:
      H/O radiation exposure (x-ray): &exposure {"Yes": 1, "No": 0, Not applicable: -1, "-": 0}
      H/O substance abuse: *exposure
      Status: {Deceased: 0, Alive: 1}
      Respiratory Rate (breaths/min): {Normal (30-60): 0, Tachypnea: 1}
      Heart Rate (rates/min: {Normal: 0, Tachycardia: 1}
      Follow-up: {Low: 0, High: 1}
      Gender: {Male: 0, Female: 1, Ambiguous: 2}
      Birth asphyxia: {No record: 0, Not available: 0, "No": 0, "Yes": 1}
      Birth defects: {Singular: 0, Multiple: 1}
      Blood test result: {normal: 0, inconclusive: 0, slightly abnormal: 1, abnormal: 1}
    encoding: {fill: 0, scale: false}
    features: {method: none}
    two_level: chain
    metric: accuracy
    decision: likeliest
    evaluation: {inner_folds: 0}
    protocols: [leak_free, published]
    published: {features: before_split, resampling: before_split}
    variants:
      proposed: # the paper's best result, in its abstract and Table 15
        evaluation: {holdout: 0.1}
        etrf: true
        resampling: [down]
        metric: balanced_accuracy
        models: [&xgboost {model: xgboost, params: {max_depth: 300}}]
      grid: # Tables 4 to 13, with the settings of Table 3
        sweep: {evaluation.holdout: [0.3, 0.2, 0.15, 0.1], etrf: [false, true]}
        resampling: [none, down]
        models:
          - {model: logistic, params: {C: 1.0, max_iter: 100}}
          - {model: mlp, params: {hidden_layer_sizes: 100, max_iter: 300, alpha: 0.0001}}
          - {model: decision_tree, params: {max_depth: 300}}
          - &forest {model: random_forest, params: {n_estimators: 100, max_depth: 300}}
          - &knn {model: knn, params: {n_neighbors: 5}}
          - {model: extra_trees, params: {n_estimators: 300, max_depth: 300}}
          - *xgboost
          - {model: linear_svm, params: {C: 1.0, max_iter: 1000}}
      comparators: # the other rows of Table 15
        evaluation: {holdout: 0.1}
        resampling: [down]
        models: [svm, *knn, *forest]

  chain_leukaemia: # Table 14
    paper: chain
    data: {kaggle: brunogrisci/leukemia-gene-expression-cumida, file: Leukemia_GSE9476.csv}
    id: samples
    label: type
    kind: expression
    features: {method: none}
    metric: accuracy
    decision: likeliest
    evaluation: {holdout: 0.2, repeats: 5, inner_folds: 0}
    protocols: [leak_free, published]
    variants:
      leukaemia:
        models: [*xgboost]

  qfpi_vnc:
    paper: qfpi_vnc
    data: *genomes
    id: Patient Id
    label: Genetic Disorder
    classes: {mitochondrial: mitochondrial, multifactorial: multifactorial}
    positive: mitochondrial
    drop: [Disorder Subclass]
    note: *synthetic
    features: {method: none}
    metric: accuracy
    decision: likeliest
    evaluation: {holdout: 0.2, repeats: 10, inner_folds: 0}
    variants:
      ablation: # on all rows
        models:
          - qfpi_vnc
          - {model: qfpi_vnc, name: no_filter, params: {filter_outliers: false}}
          - {model: qfpi_vnc, name: no_ranking, params: {n_features: null}}
          - {model: qfpi_vnc, name: no_centroids, params: {centroid_weight: 0}}
          - linear_svm # none of the three
      comparators:
        # The paper goes on to 20,000, but the two classes have 12,273 rows.
        sweep: &sizes {evaluation.sample_size: [2000, 4000, 6000, 8000, 10000, 12000]}
        models: [qfpi_vnc, alexnet, linear_svm, nearest_centroid]
      steps: # the filter and the ranking as steps of the study, so that `published` can fit them before the split
        sweep: *sizes
        outliers: true
        features: {method: concordance, top: 24}
        models: [{model: svm_centroid, name: qfpi_vnc}]
        protocols: [leak_free, published]

  resnet_bilstm:
    paper: resnet_bilstm
    data: {geo: GSE8759} # Marfan syndrome; GDS2960 is the same arrays
    label: source_name
    classes: {Marfan: Marfan, control: control}
    group: {column: title, pattern: '^(?:\S+ ){3}(\S+)'} # arrays repeat people, named by the title's fourth word
    features: {top: 200, search: 600}
    decision: likeliest
    evaluation: {folds: 10, repeats: 1, inner_folds: 3}
    variants:
      optimised:
        protocols: [leak_free, published]
        models: &networks
          - model: resnet_bilstm
            search: {budget: 8, space: {learning_rate: [0.0005, 0.01], dropout: [0.0, 0.5]}}
          - svm
          - knn
          - cnn
          - alexnet
          - logistic
      five_folds:
        evaluation: {folds: 5}
        models: *networks
      ablation: # with the network's default settings
        evaluation: {inner_folds: 0}
        sweep: {features.search: [600, 0]} # at 0, EHO-WOA takes no part at all
        models: [resnet_bilstm, {model: resnet_bilstm, name: no_stacking, params: {stack: 1}}]
      full_width: # ResNet-34 at its usual size
        evaluation: {inner_folds: 0}
        models: [{model: resnet_bilstm, params: {width: 64}}]
