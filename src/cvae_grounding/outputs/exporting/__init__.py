"""From the predictions for captioned pictures to a labelled dataset."""
