"""The pipeline, as named `PTransform`s. The work itself is done by the layers below.

    index:  ReadInputs | IndexRows                                read.py, index.py
    write:  AnalyseGraph | WriteShards | WriteCatalog | Commit    analyse.py, write.py, catalog.py, commit.py

Any step may be run again, and may be run anywhere.
"""
