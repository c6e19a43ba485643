"""The pipeline, as named `PTransform`s. The work itself is done by the layers below.

    index:  ReadInputs | IndexRows                 read.py, index.py
    write:  AnalyseGraph | WriteShards | Commit    analyse.py, write.py

Any step may be run again, and may be run anywhere.
"""
