$schema: https://json-schema.org/draft/2020-12/schema
type: object
additionalProperties: false
required: [studies]
properties:
  seed:
    type: integer
    default: 1
    description: Every random choice follows from this and the names of fold and model, so studies of one data set share folds.
  studies:
    type: object
    minProperties: 1
    propertyNames: {$ref: "#/$defs/name"}
    additionalProperties: {$ref: "#/$defs/study"}
    description: Studies by name. The name becomes the folder under `results/`.

$defs:
  name:
    type: string
    pattern: "^\\w[\\w.+-]{0,99}$"
    title: a name of letters, digits, '_', '.', '+' and '-'
  text: {type: [string, number, boolean]}
  texts: {type: [array, string, number, boolean], items: {$ref: "#/$defs/text"}}
  pair:
    type: array
    minItems: 2
    maxItems: 2
    uniqueItems: true
    items: {$ref: "#/$defs/text"}
  column:
    type: [string, object]
    additionalProperties: false
    required: [column]
    properties: &column
      column: {type: string, description: "The column's name, in any letter case."}
      pattern:
        type: string
        format: regex
        description: A regular expression. Its first group, or else the whole match, becomes the value.
  data:
    type: object
    additionalProperties: false
    properties:
      geo: {type: string, description: "A GEO series (GSE…) or DataSet (GDS…), downloaded once into `resources/`."}
      platform: {type: string, description: "The GPL… to use, for a series on several platforms."}
      supplementary: {type: string, description: "The series' supplementary file that holds its values, or a part of its name."}
      mirror: {type: string, description: "A base address to use in place of NCBI's."}
      kaggle: {type: string, description: "`owner/slug`, or `owner/slug/versions/N` to pin a version."}
      file: {type: string, description: The file to read in a Kaggle data set.}
      path: {type: string, description: "A series matrix, a SOFT file, a table with a row per sample, a matrix, or an R or .h5ad file."}
      files: {type: [string, array], minItems: 1, items: {type: string}, description: "One file per sample: a folder, a pattern such as `counts/*.txt`, an archive, or a list of those."}
      samples: {type: string, description: "The sample sheet of `path` or `files`, or a CLS file."}
      assay: {$ref: "#/$defs/text", description: "The assay, layer or object to read in an R or .h5ad file."}
      sheet: {$ref: "#/$defs/text", description: The sheet to read in a workbook.}
      columns: {type: array, minItems: 2, uniqueItems: true, items: {$ref: "#/$defs/text"}, description: "The columns' names, for a file without a header."}
      annotation: {type: string, description: "A GEO platform file, or a table of ids and gene symbols. For transcripts in `files`, their tx2gene table."}
      transcript_counts: {enum: [scaled_tpm, sum], description: "How Salmon, kallisto or RSEM estimates become counts. `scaled_tpm`, the default, corrects for isoform length. `sum` adds the estimated reads, for 3'-tag libraries. New samples follow the model unless this is set."}
      bioconductor: {type: string, description: "An installed R data package with an ExpressionSet, such as `ALL`, or `package/object`."}
      simulated: {enum: [genomes, expression, noise], description: Generated data.}

  study:
    type: object
    additionalProperties: false
    properties:
      data: &data
        $ref: "#/$defs/data"
        description: Where the samples come from. Give one of `geo`, `kaggle`, `path`, `files`, `bioconductor` and `simulated`.
      label: &label
        type: [string, object, array]
        additionalProperties: false
        required: [column]
        properties: &label_column
          <<: *column
          cuts:
            type: array
            minItems: 1
            uniqueItems: true
            items: {type: number}
            description: Make classes of a measurement. `[60]` gives `under 60` and `60 or more`.
        items: {type: [string, object], additionalProperties: false, required: [column], properties: *label_column}
        minItems: 1
        maxItems: 2
        uniqueItems: true
        description: The column or GEO characteristic to predict. A list of two gives a class and its subclass.
      classes: &classes
        type: object
        minProperties: 1
        additionalProperties: {$ref: "#/$defs/text", format: regex}
        description: >-
          Class name -> regular expression, searched in the first label ignoring case. A sample that matches none
          is left out and counted; two matches is an error, and so is a negated one, as in `non-tumor`.
      kind: &kind
        enum: [expression, counts, table]
        description: What the values are. Inferred, and printed, when it is not given.
      scale: &scale
        enum: [linear, log2, log10, ln, ct, as_is]
        description: >-
          The scale of expression, where the inferred one is wrong. All but `as_is` become log2; `ct` is negated.
      normalise:
        type: boolean
        description: >-
          `false` keeps each sample's overall level, in expression and counts, and fits no portable model. `true` removes
          it from a panel of under 1,000 features too. A study with `paper` normalises only counts by default.
      reference_features:
        $ref: "#/$defs/texts"
        description: >-
          The genes to normalise a targeted panel by, such as its housekeeping genes. New samples need them too.
      id: &id {type: string, description: The column of sample ids. Inferred when one is evident.}
      group: &group
        $ref: "#/$defs/column"
        description: >-
          The patient. A patient's rows never straddle a split. By default the folds follow any patients that the audit
          finds; `none` makes every row a patient of its own.
      batch: &batch
        $ref: "#/$defs/column"
        description: >-
          The processing batch. Its effect is learnt on training rows and removed from held-out ones. If it goes with
          the label, the score is taken within batches. By default such a batch that the audit finds; `none` for none.
      confounders: &confounders
        $ref: "#/$defs/texts"
        description: >-
          Columns, numeric or categorical, whose effect is learnt on training rows and removed. The score is taken at
          equal values of them. The audit adds technical ones that go with the label; `none` overrules the audit.
      covariates:
        $ref: "#/$defs/texts"
        description: Columns that the ranking of features, and limma's table, adjust for.
      where: &where
        type: object
        additionalProperties: {$ref: "#/$defs/texts"}
        description: >-
          Column -> the values to keep, as one value or a list. A text that is none of the column's values is
          searched as a regular expression, ignoring case.
      exclude: &exclude {$ref: "#/$defs/texts", description: Ids of samples to leave out.}
      drop: {$ref: "#/$defs/texts", description: Columns or features that no model may use.}
      keep:
        $ref: "#/$defs/texts"
        description: Columns that are features although they look like a giveaway, an id, a batch or a clinical column.
      missing: &missing {$ref: "#/$defs/texts", description: "Further values that mean missing, such as `-99`."}
      types:
        type: object
        additionalProperties: {enum: [numeric, categorical]}
        description: Column -> `numeric` or `categorical`, where a table's inferred type is wrong.
      encode:
        type: object
        additionalProperties: {type: object, additionalProperties: {type: [number, "null"]}}
        description: Column -> value -> number, for a table's ordered categories. `null` makes a value missing.
      cohorts:
        type: object
        minProperties: 2
        propertyNames: {$ref: "#/$defs/name"}
        description: >-
          Several cohorts to train on, by name, in place of `data`. Each takes from the study the keys that it does
          not set. By default each is left out in turn.
        additionalProperties:
          type: object
          additionalProperties: false
          required: [data]
          properties:
            data: *data
            label: *label
            classes: *classes
            kind: *kind
            scale: *scale
            id: *id
            group: *group
            batch: *batch
            confounders: *confounders
            where: *where
            exclude: *exclude
            missing: *missing
      shared_patients:
        type: boolean
        description: >-
          Whether patients with the same name in two of `cohorts` are the same people, who then never straddle a
          split. By default the study stops and asks, unless each cohort only numbers its own patients from 1.
      positive:
        $ref: "#/$defs/text"
        description: >-
          The disease class of two. By default the one that is not named like a control, or else the rarer one.
      contrasts:
        type: array
        minItems: 1
        items: {$ref: "#/$defs/pair"}
        description: >-
          Pairs `[class, reference]` for the limma table. By default every pair, or with more than four classes each
          class against the mean of the rest.

      features: &features
        type: object
        additionalProperties: false
        description: How features are chosen. It is redone in every training split.
        properties:
          method:
            enum: [limma, f_test, concordance, none]
            description: The ranking. By default `limma` for expression and counts, and `f_test` for tables.
          top:
            type: [integer, array]
            minimum: 1
            minItems: 1
            items: {type: integer, minimum: 1}
            description: >-
              Keep this many features; a list is tuned. By default `[50, 200]` for limma and 24 for concordance.
          p_value:
            type: [number, array]
            exclusiveMinimum: 0
            maximum: 1
            minItems: 1
            items: {type: number, exclusiveMinimum: 0, maximum: 1}
            description: >-
              Keep features whose unadjusted p-value is this or less; a list is tuned. By default `[0.001, 1]` for
              the F-test, which keeps at most 200 then.
          at_least:
            type: integer
            minimum: 1
            default: 5
            description: When fewer features pass `p_value`, the best of this many are used, and the audit says so.
          contrast:
            $ref: "#/$defs/pair"
            description: Rank by limma's t for these two classes, in place of its F over all.
          expressed:
            type: number
            exclusiveMinimum: 0
            maximum: 1
            default: 1
            description: limma ranks only this share of the features, those with the highest mean.
          search:
            type: integer
            minimum: 0
            default: 0
            description: Narrow the ranked features by EHO-WOA, with this budget of evaluations. 0 is no search.
      encoding: &encoding
        type: object
        additionalProperties: false
        description: How values become a model's input.
        properties:
          fill: {type: number, description: Put this number for missing values. By default they are imputed.}
          scale: {type: boolean, default: true, description: Standardise each column on the training rows.}
      outliers: &outliers
        type: boolean
        default: false
        description: Drop outlying training rows by the Kalman and particle filters.
      etrf: &etrf
        type: boolean
        default: false
        description: Replace the features by out-of-fold class probabilities of extra trees and a random forest.
      resampling: &resampling
        type: [array, string]
        default: [none]
        minItems: 1
        description: >-
          The resamplings to compare, applied to training rows only: `none`, `smote`, `smote_dmwr`, `smote_family`,
          `up`, `down`, `class_weight`. An entry is a name or a mapping.
        items:
          type: [string, object]
          additionalProperties: false
          required: [method]
          properties:
            method: {type: string, description: The resampling's name.}
            neighbours: {type: integer, minimum: 1, default: 5, description: SMOTE's number of neighbours.}
            over: {type: integer, minimum: 100, default: 200, description: "`smote_dmwr`: synthetic rows, in % of the rarest class."}
            under: {type: integer, minimum: 1, default: 300, description: "`smote_dmwr`: other rows drawn, in % of the synthetic ones."}
      models: &models
        type: [array, string]
        default: [logistic, elastic_net, random_forest, booster]
        minItems: 1
        description: >-
          The models to compare. An entry is a name, the import path of a scikit-learn classifier, or a mapping.
          `booster` is `xgboost` for a table and `gbm` otherwise. If there are only import paths, `logistic` is added,
          since not every such classifier can be saved.
        items:
          type: [string, object]
          additionalProperties: false
          required: [model]
          properties:
            model: {type: string, description: A model's name or a classifier's import path.}
            name: {$ref: "#/$defs/name", description: "Its name in the results, to run one model in two ways."}
            params: {type: object, description: Fixed parameters. The default grid leaves these alone.}
            grid:
              type: object
              additionalProperties: {type: array, minItems: 1}
              description: Parameter -> values to tune, in place of the default grid. `{}` tunes nothing.
            search:
              type: object
              additionalProperties: false
              required: [space]
              description: Tune by EHO-WOA on the inner folds, in place of a grid.
              properties:
                budget: {type: integer, minimum: 4, default: 12, description: The number of settings to try.}
                space:
                  type: object
                  minProperties: 1
                  additionalProperties: {type: array, minItems: 2, maxItems: 2, items: {type: number}}
                  description: >-
                    Parameter -> `[low, high]`. Whole bounds give whole values. A positive range of a factor of ten
                    or more is searched on a log scale.
      grids: &grids
        enum: [default, caret]
        default: default
        description: The models' built-in grids, or those of R's caret.
      metric: &metric
        enum: [balanced_accuracy, accuracy, macro_f1, mcc, auc, brier, log_loss]
        default: balanced_accuracy
        description: What tuning optimises, and the headline. For two labels, their mean.
      decision: &decision
        enum: [tuned, likeliest]
        default: tuned
        description: >-
          How probabilities become a class. `tuned` weighs the classes for `metric` on the inner folds, so that rare
          ones get predicted.
      two_level: &two_level
        enum: [hierarchical, chain, separate]
        default: hierarchical
        description: >-
          For two labels. `hierarchical` models the subclass and sums it up to the class, `chain` feeds the predicted
          class to the subclass's model, and `separate` fits each label alone.
      agree: &agree
        type: boolean
        description: Keep the predicted subclass inside the predicted class. By default true for `hierarchical` only.
      evaluation: &evaluation
        type: object
        additionalProperties: false
        description: How the score is estimated. Splits are stratified, and keep patients whole.
        properties:
          folds:
            type: integer
            minimum: 2
            description: Outer folds. By default 5, or the smallest class's number of patients if that is less.
          repeats:
            type: integer
            minimum: 1
            description: Repeats of the outer split. By default 3, but 1 for a hold-out or above 500 patients.
          inner_folds:
            type: integer
            minimum: 0
            not: {const: 1}
            title: 0, or 2 or more
            description: >-
              Folds for tuning. By default 5, or 3 above 2,000 patients, shrunk like `folds`. With 0, models keep
              fixed settings and `selected` is their plain average.
          inner_repeats: {type: integer, minimum: 1, default: 1, description: Repeats of the tuning folds.}
          holdout:
            type: number
            exclusiveMinimum: 0
            exclusiveMaximum: 1
            description: Hold out this share of the patients, in place of `folds`.
          leave_one_batch_out:
            type: boolean
            default: false
            description: Hold out each batch in turn, as an outside cohort, in place of `folds`.
          sample_size:
            type: integer
            minimum: 8
            description: Draw this many patients anew for each repeat. All are used if there are fewer.
      protocols: &protocols
        type: [array, string]
        default: [leak_free]
        minItems: 1
        items: {enum: [leak_free, published]}
        description: Add `published` to also run a paper's leaking order of steps. `leak_free` always runs.
      published: &published
        type: object
        additionalProperties: false
        description: When each step is fitted under the `published` protocol.
        properties:
          features:
            enum: [before_split, in_fold]
            default: before_split
            description: "Encoding, the outlier filter, ranking, the feature search and ETRF."
          resampling:
            enum: [before_split, before_tuning, in_fold]
            default: before_tuning
            description: The resampling.

      variants:
        type: object
        minProperties: 1
        description: >-
          Variant name -> keys that replace the study's: any from `features` to `published`, and `sweep`. The first
          variant gives the headline and the saved model.
        additionalProperties:
          type: object
          additionalProperties: false
          properties:
            features: *features
            encoding: *encoding
            outliers: *outliers
            etrf: *etrf
            resampling: *resampling
            models: *models
            grids: *grids
            metric: *metric
            decision: *decision
            two_level: *two_level
            agree: *agree
            evaluation: *evaluation
            protocols: *protocols
            published: *published
            sweep: &sweep
              type: object
              additionalProperties: {type: array, minItems: 1, uniqueItems: true}
              description: >-
                Key -> values, such as `evaluation.holdout: [0.2, 0.3]`. Each combination is a variant, named like
                `holdout=0.2`.
      sweep: *sweep
      panel:
        type: integer
        minimum: 0
        maximum: 50
        description: >-
          The most genes or columns in the printable formula, the model `panel`; 0 for none. By default 10, except with
          two labels or `paper`.
      operating_point:
        type: object
        additionalProperties: false
        minProperties: 1
        maxProperties: 1
        description: Set the cut-off on the inner folds, for two classes. Give one of these.
        properties:
          sensitivity: {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1, description: The share of cases to find.}
          specificity: {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1, description: The share of the others to clear.}
      prevalence:
        type: number
        exclusiveMinimum: 0
        exclusiveMaximum: 1
        description: The share of cases where the test is to be used, for `ppv`, `npv` and the decision curve. By default the study's.
      clinical:
        $ref: "#/$defs/texts"
        description: Columns to fit alone, as the model `clinical`, and together with `selected`, as `combined`.
      signatures:
        type: object
        propertyNames: {$ref: "#/$defs/name"}
        description: Published signatures to score on the same folds, by name. Each is a list of gene symbols, or a mapping.
        additionalProperties:
          type: [array, object]
          minItems: 1
          minProperties: 1
          items: {$ref: "#/$defs/text"}
          additionalProperties: false
          properties:
            up: {$ref: "#/$defs/texts", description: Genes that rise.}
            down: {$ref: "#/$defs/texts", description: Genes that fall.}
      subgroups: {$ref: "#/$defs/texts", description: Columns by whose values to score `selected`. Numbers are cut at their median.}
      gene_sets: {type: string, description: "A GMT file of gene symbols, for limma's `camera`."}
      figure_formats:
        type: array
        uniqueItems: true
        items: {enum: [pdf, png]}
        description: Also save each figure in these formats, beside its SVG. A PNG has 300 dpi.
      permutations:
        type: integer
        minimum: 0
        default: 0
        description: Run the whole procedure this many times on shuffled labels, for a p-value.
      learning_curve:
        type: array
        uniqueItems: true
        items: {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1}
        description: Also score the procedure with these shares of the training patients.
      alpha_score:
        type: object
        additionalProperties: false
        description: Constants of the alpha score of two labels.
        properties:
          alpha: {type: number, minimum: 0, default: 1, description: The exponent.}
          beta: {type: number, minimum: 0, maximum: 1, default: 1, description: The charge on a missed class.}
          gamma: {type: number, minimum: 0, maximum: 1, default: 1, description: The charge on a false class.}
      paper:
        type: [string, object]
        additionalProperties: false
        required: [name]
        description: >-
          Set the study's scores beside a paper's claims in `results/reproduction.tsv`. A name, or a mapping.
        properties:
          name: {type: string, description: "`copd`, `chain`, `qfpi_vnc` or `resnet_bilstm`."}
          data:
            enum: [own, other, simulated]
            description: >-
              Whether the values are the paper's own. Only those get a verdict. By default they count as its own
              only if foldwise downloaded the paper's data set from GEO or Kaggle itself, not from a mirror.
      note: {type: string, description: A remark to show at the top of the study's report.}
      shards:
        type: integer
        minimum: 1
        description: >-
          Jobs per model, and for the permutations. By default 1 per model, 2 per network, and 1 per 10 permutations.
          Results do not depend on it.
      validate:
        type: object
        propertyNames: {$ref: "#/$defs/name"}
        description: >-
          Labelled cohorts that take no part in training, by name. `label` and `classes` are inherited, and so is
          `group` where `data` is the study's own.
        additionalProperties:
          type: object
          additionalProperties: false
          required: [data]
          properties:
            data: *data
            label: *label
            classes: *classes
            id: *id
            group: *group
            where: *where
            exclude: *exclude
            scale: *scale
            missing: *missing
            min_coverage: &min_coverage
              type: number
              exclusiveMinimum: 0
              maximum: 1
              description: >-
                The share of what the model relies on that the cohort, and each sample, must have. By default 0.7,
                or 0.1 for the portable model.
            batch_name: &batch_name
              $ref: "#/$defs/text"
              description: For a study with `batch`, the batch of all these samples, where no column gives it.
      predict:
        type: object
        propertyNames: {$ref: "#/$defs/name"}
        description: Unlabelled samples to classify, by name.
        additionalProperties:
          type: object
          additionalProperties: false
          required: [data]
          properties:
            data: *data
            id: *id
            where: *where
            exclude: *exclude
            scale: *scale
            missing: *missing
            min_coverage: *min_coverage
            batch_name: *batch_name
            as_cohort:
              type: boolean
              description: Treat the file as one cohort that has every class. Each answer then depends on the others.
            model: {type: string, description: "`panel`, `combined`, `clinical` or a signature, to answer in place of `selected`."}
            cut_off: {type: number, description: "For such a model of two classes, the score above which this assay means the positive one."}
            explain: {type: boolean, description: "Add each sample's main features, and their contributions."}
